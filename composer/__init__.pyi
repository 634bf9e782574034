from .envs.catalogue import open_dataset as open_dataset
from .explain import explain_episode as explain_episode
from .fit import train as train
from .push import push_to_hub as push_to_hub
from .runtime.loading import load as load
from .trace.table import load_traces as load_traces
