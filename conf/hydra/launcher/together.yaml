# The default: jobs that differ only in values train as one population. `basic` runs one after another.
_target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher # which the command replaces
together: true
