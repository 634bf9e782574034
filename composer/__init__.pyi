from .envs.catalogue import open_dataset as open_dataset
from .runtime.loading import load as load
