tags: [needs_convention]
