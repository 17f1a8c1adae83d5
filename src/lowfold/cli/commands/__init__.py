"""The commands, each in a package of its name.

Its ``arguments.add_to(commands)`` declares the options, with the standard library alone so that
``--help`` answers at once. Its ``command.run(options, source)`` returns an `Outcome`, and so does
``command.apply(model, record, options, source)`` for a model that it saved. They write and print
nothing: `lowfold.cli.outcome.deliver` does both.
"""
