"""A policy on a robot whose loop another program runs, and the traces of its episodes."""
