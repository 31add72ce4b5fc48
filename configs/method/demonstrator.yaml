# The loss of the demonstrating policy itself. It infers nothing, so only `irlx run` takes it.
name: demonstrator
