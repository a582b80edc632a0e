"""`surface` and `field`: kriging with kernels that one network proposes and another weighs."""
