"""The path from a PyTorch model to an ExecuTorch program, and its bundle of cases."""
