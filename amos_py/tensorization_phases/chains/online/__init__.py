"""One kernel for two products in a row. The scores between them stay in registers."""
