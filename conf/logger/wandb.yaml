wandb: true
project: null # WANDB_PROJECT, or else fgf.
entity: null
mode: auto # Online if you are logged in and W&B answers.
faces: false # true also sends the report and the tables that name people.
