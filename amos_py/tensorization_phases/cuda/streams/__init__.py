"""A quantised operand reaches shared memory as it is stored, and threads widen it into their fragments."""
