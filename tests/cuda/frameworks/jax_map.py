"""Iterates a compiled JAX function, whose runtime launches from threads of its own."""

import jax
import jax.numpy as jnp

advance = jax.jit(lambda cells: jnp.sin(cells) + jnp.cumsum(cells) % 1)
cells = jax.random.uniform(jax.random.key(0), (4096,))
assert cells.device.platform == "gpu"
for _ in range(200):
    cells = advance(cells)
    print(float(cells[7]))
