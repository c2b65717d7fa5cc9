# The grid of paper.yaml on open photos that ship with the dependencies. docs/paper.md has the command.

models:
  onevision:
    checkpoint: llava-hf/llava-onevision-qwen2-7b-ov-hf
    images: 2
    sets: &two_image_sets [astronaut, cup, rocket, tower, garage, flower, cat, portrait, portrait_cameraman]
    ask: all
    dtype: float16
    system_prompt: You are a helpful assistant.
    temperature: 0.2
    max_new_tokens: 32
  qwen:
    checkpoint: Qwen/Qwen2.5-VL-7B-Instruct
    images: 2
    sets: *two_image_sets
    dtype: bfloat16
    ask: all
  llava15:
    checkpoint: llava-hf/llava-1.5-13b-hf
    <<: &one_image
      # The paper's tap, which the language model never sees, and the one that it does.
      taps: [vision_tower.encoder.layers.23.layer_norm2, encoder]
      untrained: &blended [astronaut_on_tower, cup_on_flower, rocket_on_garage]
      ask_sets: *blended
      dtype: float16
      system_prompt: >-
        A chat between a curious human and an artificial intelligence assistant. The assistant gives
        helpful, detailed, and polite answers to the human's questions.
      temperature: 0.2
      max_new_tokens: 1024
      # quantize: 4bit # for a 24 GB card
      sets: [
          astronaut_on_tower, cup_on_flower, rocket_on_garage, astronaut_on_tower_bg,
          astronaut_on_tower_bg_fg, cup_on_flower_bg, cup_on_flower_bg_fg, rocket_on_garage_bg,
          rocket_on_garage_bg_fg, astronaut_chessboard_fg, astronaut_chessboard_bg,
          astronaut_chessboard_bg_fg, astronaut_grid_fg, astronaut_grid_bg, astronaut_grid_bg_fg,
          astronaut_horizontal_fg, astronaut_horizontal_bg, astronaut_horizontal_bg_fg, astronaut_vertical_fg,
          astronaut_vertical_bg, astronaut_vertical_bg_fg, cup_chessboard_fg, cup_chessboard_bg,
          cup_chessboard_bg_fg, cup_grid_fg, cup_grid_bg, cup_grid_bg_fg, cup_horizontal_fg,
          cup_horizontal_bg, cup_horizontal_bg_fg, cup_vertical_fg, cup_vertical_bg, cup_vertical_bg_fg,
          rocket_chessboard_fg, rocket_chessboard_bg, rocket_chessboard_bg_fg, rocket_grid_fg, rocket_grid_bg,
          rocket_grid_bg_fg, rocket_horizontal_fg, rocket_horizontal_bg, rocket_horizontal_bg_fg,
          rocket_vertical_fg, rocket_vertical_bg, rocket_vertical_bg_fg
        ]
  llava16:
    checkpoint: llava-hf/llava-v1.6-vicuna-13b-hf
    <<: *one_image

sets:
  # Whole images
  astronaut:
    image: "sample:astronaut"
    crop: 250
    <<: &whole
      kind: whole
      resample: nearest
      substitution: &from_9 { anchor: 9, targets: [15, 30, 78, 118, 148, 173] }
  cup: { <<: *whole, image: "sample:coffee", crop: 250 }
  rocket: { <<: *whole, image: "sample:rocket", crop: 200 }
  tower: { <<: *whole, image: "sample:china", crop: 250 }
  garage: { <<: *whole, image: "sample:motorcycle", crop: 200 }
  flower: { <<: *whole, image: "sample:flower", crop: 200 }

  # Objects turned in place
  cat:
    subject: cat
    background: "sample:china"
    objects: [{ image: "sample:cat", mask: ellipse, area: 0.5, at: [0.5, 0.5] }]
    <<: &in_place { kind: in_place, size: 250, substitution: *from_9 }
  portrait:
    <<: *in_place
    subject: portrait
    background: "sample:motorcycle"
    objects: [&portrait { image: "sample:hopper", mask: ellipse, area: 0.05, at: [0.25, 0.82] }]
  portrait_cameraman:
    <<: *in_place
    subject: portrait and cameraman
    background: "sample:motorcycle"
    objects: [*portrait, { image: "sample:camera", mask: ellipse, area: 0.03, at: [0.75, 0.80] }]

  # Blended patches. The paper's scales 1, 2 and 3 are the divisors 1, 4 and 16.
  astronaut_on_tower:
    scales: [1, 4, 16]
    substitution: &from_3 { anchor: 3, targets: [5, 15, 72, 147, 220, 286, 324] }
    <<: &astronaut_on_tower
      background: "sample:china"
      size: [500, 375]
      <<: &astronaut
        kind: blended
        foreground: "sample:astronaut"
        radius: 170
        substitution: false
        subject: astronaut
  cup_on_flower:
    scales: [1, 4, 16]
    substitution: *from_3
    <<: &cup_on_flower
      background: "sample:flower"
      size: [500, 333]
      <<: &cup
        kind: blended
        foreground: "sample:coffee"
        radius: 166
        substitution: false
        subject: cup
  rocket_on_garage:
    scales: [1, 4, 16]
    substitution: *from_3
    <<: &rocket_on_garage
      background: "sample:motorcycle"
      size: [500, 334]
      <<: &rocket
        kind: blended
        foreground: "sample:rocket"
        radius: 166
        substitution: false
        subject: rocket

  # The background study, on photos
  astronaut_on_tower_bg: { <<: *astronaut_on_tower, condition: bg }
  astronaut_on_tower_bg_fg: { <<: *astronaut_on_tower, condition: bg_fg }
  cup_on_flower_bg: { <<: *cup_on_flower, condition: bg }
  cup_on_flower_bg_fg: { <<: *cup_on_flower, condition: bg_fg }
  rocket_on_garage_bg: { <<: *rocket_on_garage, condition: bg }
  rocket_on_garage_bg_fg: { <<: *rocket_on_garage, condition: bg_fg }

  # The background study, on synthetic backgrounds
  astronaut_chessboard_fg: { <<: *astronaut, background: "pattern:chessboard", condition: fg }
  astronaut_chessboard_bg: { <<: *astronaut, background: "pattern:chessboard", condition: bg }
  astronaut_chessboard_bg_fg: { <<: *astronaut, background: "pattern:chessboard", condition: bg_fg }
  astronaut_grid_fg: { <<: *astronaut, background: "pattern:grid", condition: fg }
  astronaut_grid_bg: { <<: *astronaut, background: "pattern:grid", condition: bg }
  astronaut_grid_bg_fg: { <<: *astronaut, background: "pattern:grid", condition: bg_fg }
  astronaut_horizontal_fg: { <<: *astronaut, background: "pattern:horizontal", condition: fg }
  astronaut_horizontal_bg: { <<: *astronaut, background: "pattern:horizontal", condition: bg }
  astronaut_horizontal_bg_fg: { <<: *astronaut, background: "pattern:horizontal", condition: bg_fg }
  astronaut_vertical_fg: { <<: *astronaut, background: "pattern:vertical", condition: fg }
  astronaut_vertical_bg: { <<: *astronaut, background: "pattern:vertical", condition: bg }
  astronaut_vertical_bg_fg: { <<: *astronaut, background: "pattern:vertical", condition: bg_fg }
  cup_chessboard_fg: { <<: *cup, background: "pattern:chessboard", condition: fg }
  cup_chessboard_bg: { <<: *cup, background: "pattern:chessboard", condition: bg }
  cup_chessboard_bg_fg: { <<: *cup, background: "pattern:chessboard", condition: bg_fg }
  cup_grid_fg: { <<: *cup, background: "pattern:grid", condition: fg }
  cup_grid_bg: { <<: *cup, background: "pattern:grid", condition: bg }
  cup_grid_bg_fg: { <<: *cup, background: "pattern:grid", condition: bg_fg }
  cup_horizontal_fg: { <<: *cup, background: "pattern:horizontal", condition: fg }
  cup_horizontal_bg: { <<: *cup, background: "pattern:horizontal", condition: bg }
  cup_horizontal_bg_fg: { <<: *cup, background: "pattern:horizontal", condition: bg_fg }
  cup_vertical_fg: { <<: *cup, background: "pattern:vertical", condition: fg }
  cup_vertical_bg: { <<: *cup, background: "pattern:vertical", condition: bg }
  cup_vertical_bg_fg: { <<: *cup, background: "pattern:vertical", condition: bg_fg }
  rocket_chessboard_fg: { <<: *rocket, background: "pattern:chessboard", condition: fg }
  rocket_chessboard_bg: { <<: *rocket, background: "pattern:chessboard", condition: bg }
  rocket_chessboard_bg_fg: { <<: *rocket, background: "pattern:chessboard", condition: bg_fg }
  rocket_grid_fg: { <<: *rocket, background: "pattern:grid", condition: fg }
  rocket_grid_bg: { <<: *rocket, background: "pattern:grid", condition: bg }
  rocket_grid_bg_fg: { <<: *rocket, background: "pattern:grid", condition: bg_fg }
  rocket_horizontal_fg: { <<: *rocket, background: "pattern:horizontal", condition: fg }
  rocket_horizontal_bg: { <<: *rocket, background: "pattern:horizontal", condition: bg }
  rocket_horizontal_bg_fg: { <<: *rocket, background: "pattern:horizontal", condition: bg_fg }
  rocket_vertical_fg: { <<: *rocket, background: "pattern:vertical", condition: fg }
  rocket_vertical_bg: { <<: *rocket, background: "pattern:vertical", condition: bg }
  rocket_vertical_bg_fg: { <<: *rocket, background: "pattern:vertical", condition: bg_fg }

transfer:
  # The paper's Figures 81 and 83 to 87
  - { train: astronaut_on_tower, test: [astronaut_on_tower_bg, astronaut_on_tower_bg_fg] }
  - { train: cup_on_flower, test: [cup_on_flower_bg, cup_on_flower_bg_fg] }
  - { train: rocket_on_garage, test: [rocket_on_garage_bg, rocket_on_garage_bg_fg] }
  # Its Table 6
  - { train: astronaut_chessboard_fg, test: [astronaut_chessboard_bg, astronaut_chessboard_bg_fg] }
  - { train: astronaut_grid_fg, test: [astronaut_grid_bg, astronaut_grid_bg_fg] }
  - { train: astronaut_horizontal_fg, test: [astronaut_horizontal_bg, astronaut_horizontal_bg_fg] }
  - { train: astronaut_vertical_fg, test: [astronaut_vertical_bg, astronaut_vertical_bg_fg] }
  - { train: astronaut_grid_bg_fg, test: [astronaut_vertical_bg_fg, astronaut_horizontal_bg_fg] }
  - { train: astronaut_chessboard_bg_fg, test: [astronaut_vertical_bg_fg, astronaut_horizontal_bg_fg] }
  - { train: astronaut_grid_bg, test: [astronaut_vertical_bg, astronaut_horizontal_bg] }
  # Its Table 7
  - { train: cup_chessboard_fg, test: [cup_chessboard_bg, cup_chessboard_bg_fg] }
  - { train: cup_grid_fg, test: [cup_grid_bg, cup_grid_bg_fg] }
  - { train: cup_horizontal_fg, test: [cup_horizontal_bg, cup_horizontal_bg_fg] }
  - { train: cup_vertical_fg, test: [cup_vertical_bg, cup_vertical_bg_fg] }
  - { train: cup_grid_bg_fg, test: [cup_vertical_bg_fg, cup_horizontal_bg_fg] }
  - { train: cup_chessboard_bg_fg, test: [cup_vertical_bg_fg, cup_horizontal_bg_fg] }
  - { train: cup_grid_bg, test: [cup_vertical_bg, cup_horizontal_bg] }
  # Its Table 8
  - { train: rocket_chessboard_fg, test: [rocket_chessboard_bg, rocket_chessboard_bg_fg] }
  - { train: rocket_grid_fg, test: [rocket_grid_bg, rocket_grid_bg_fg] }
  - { train: rocket_horizontal_fg, test: [rocket_horizontal_bg, rocket_horizontal_bg_fg] }
  - { train: rocket_vertical_fg, test: [rocket_vertical_bg, rocket_vertical_bg_fg] }
  - { train: rocket_grid_bg_fg, test: [rocket_vertical_bg_fg, rocket_horizontal_bg_fg] }
  - { train: rocket_chessboard_bg_fg, test: [rocket_vertical_bg_fg, rocket_horizontal_bg_fg] }
  - { train: rocket_grid_bg, test: [rocket_vertical_bg, rocket_horizontal_bg] }
