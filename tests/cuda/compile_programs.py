"""Compile the Triton programs to machine code for one architecture, from the calls that launch them.

A stand-in for the driver names the architecture, and each launch stops once its program is compiled.
"""

import sys


def compile_all(capability):
    import numpy as np
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    from rkmflow.kernels.builtin import Chi2, Laplacian, Matern
    from rkmflow.operator.cuda import card, panels, programs

    class Driver:
        get_current_device = staticmethod(lambda: 0)
        get_current_stream = staticmethod(lambda device: 0)
        get_current_target = staticmethod(lambda: GPUTarget("cuda", capability, 32))

    class CompileOnly:
        def __init__(self, program):
            self.program = program

        def __getitem__(self, grid):
            def launch(*arguments, **constants):
                compiled = self.program.run(*arguments, grid=grid, warmup=True, **constants)
                print(compiled.name, arguments[0].dtype, len(compiled.asm["cubin"]))

            return launch

    triton.runtime.driver.set_active(Driver())
    card.DEVICE = "cpu"
    programs.fill, programs.multiply = CompileOnly(programs.fill), CompileOnly(programs.multiply)

    rows = np.random.default_rng(0).uniform(size=(10, 3))
    with_category = Laplacian()
    with_category.categories = 1
    far_apart = 1e4 * rows
    every_route = [(Matern(), rows), (Matern(), far_apart), (with_category, rows), (Chi2(), rows)]
    terms = [panels.ScaledTerm(kernel, 1.0, own, type(kernel) is not Chi2) for kernel, own in every_route]
    total = panels.PanelSum(terms)
    placed = total.place([card.tensor(own) for _, own in every_route])
    vector = card.zeros(len(rows))
    for dtype in (torch.float32, torch.float64):
        total.tile(placed, placed, dtype)
        total.multiply(placed, placed, vector, vector, dtype)
    total.multiply(placed, placed[0:10], vector, vector, torch.float64)
    total.multiply(placed, placed[0:10], vector, None, torch.float64)


if __name__ == "__main__":
    compile_all(int(sys.argv[1]))
