"""A chain that no one kernel can compute runs as several, with its intermediate results in global memory."""
