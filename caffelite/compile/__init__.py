"""Compiles a run of pure layers into a Program over private memory. `compiler` lists the stages."""
