"""Settings for the whole run of the tests."""

import gc

# Tracing makes many short-lived objects. At the default threshold they keep starting full
# collections, each of which walks the half million objects that PyTorch's import leaves.
gc.set_threshold(50_000)
