# @package _global_
defaults:
  - rat
  - override /env: detour
  - _self_

description: A goal behind a wall, with place fields that stop at walls and fields that do not.
seeds: 30
episodes: 150

conditions:
  Around walls: [features.around_walls=true]
  Through walls: [features.around_walls=false]

figures:
  - curves.learning:
      x: Trial
      columns: {steps: Steps to the goal}
      see: A field that reaches through a wall carries value to the wrong side, and draws the rat to it.
  - navigation.place_fields
  - navigation.paths
  - navigation.values
