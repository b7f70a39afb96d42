"""The back end for torch.compile."""
