"""Score links in a changing graph, without PyTorch."""
