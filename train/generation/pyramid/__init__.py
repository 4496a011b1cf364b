"""ConSinGAN and Var-ConSinGAN, which learn from one picture."""
