# Small Features Matter: the three difficulties of Distracting Control, with and without ATC.
# For natural backgrounds, add the setting that `swm-ray dataset fetch davis` prints.
method: dreamer
env: distracting/cheetah_run
grid:
  env.difficulty: [easy, medium, hard]
  atc.enabled: [true, false]
presets:
  cpu: {seeds: [0, 1, 2]}
  paper: {seeds: [0, 1, 2]}
