"""The steps of a kernel machine: fitting its kernel, solving its systems and evaluating the result."""
