# The experiment that an option brings with it, if the command line names none.
env=gymnasium: gymnasium # the rat's place cells would fit none of its environments
env=cartpole: gymnasium
env=image_maze: gymnasium
env=foraging: foraging # which leaves the rat no choice
agent=rate_mapper: foraging
agent=hybrid: two_step
