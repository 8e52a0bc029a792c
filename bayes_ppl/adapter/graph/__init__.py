"""A PyTensor graph, evaluated in NumPy over batches of points, with nothing compiled."""
