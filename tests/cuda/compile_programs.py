"""Compile every Triton program to machine code for one architecture, which needs no card."""

import sys


def compile_all(capability):
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from rkmflow.operator.cuda import panels, programs

    routes = programs.PRODUCTS, programs.SQUARES, programs.GAPS, programs.CHI2, programs.FIXED_POINT_GAPS
    profiles = programs.MATERN, programs.DECAY, programs.DECAY, programs.DISTANCE, programs.DECAY
    every_term = [
        (route.value, profile.value, 5 * i, 2, 1)
        for i, (route, profile) in enumerate(zip(routes, profiles, strict=True))
    ]
    for dtype, name, terms in [(torch.float32, "fp32", every_term), (torch.float64, "fp64", every_term[:4])]:
        triangular = {"STRETCH": panels.STRETCH, "MIRRORED": True, "TRIANGULAR": True}
        for program, shape, more in [
            (programs.fill, panels.FILLING[dtype], {}),
            (programs.multiply, panels.MULTIPLYING[dtype], triangular),
        ]:
            constants = {
                "TERMS": tuple(terms),
                "WIDTH": 25,
                "HEIGHT": shape.height,
                "STEP": shape.step,
            } | more
            types = {argument: f"*{name}" if argument.isupper() else "i32" for argument in program.arg_names}
            types |= {argument: "*fp64" for argument in types if argument.startswith("ONTO")}
            source = ASTSource(program, types | dict.fromkeys(constants, "constexpr"), constants)
            compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": shape.warps})
            print(compiled.name, name, len(compiled.asm["cubin"]))


if __name__ == "__main__":
    compile_all(int(sys.argv[1]))
