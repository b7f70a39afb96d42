"""One kernel for sums that share an operand: several products, and statistics of its rows or of theirs."""
