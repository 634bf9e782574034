"""The stage that learns from rewards, by advantage-weighted regression (Peng et al.)."""
