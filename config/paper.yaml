# The whole grid of "Why MLLMs Struggle to Determine Object Orientations" (arXiv 2604.13321).
# docs/paper.md says where the pictures come from, and where we depart from the paper.

compare_with_paper: true

models:
  onevision:
    checkpoint: llava-hf/llava-onevision-qwen2-7b-ov-hf
    images: 2
    sets: &two_image_sets [dog, lizard, train, beach, indoor, fish, koala, vase, vase_toaster]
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
      untrained: &blended [dog_on_beach, lizard_on_fish, train_on_indoor]
      ask_sets: *blended
      dtype: float16
      system_prompt: >-
        A chat between a curious human and an artificial intelligence assistant. The assistant gives
        helpful, detailed, and polite answers to the human's questions.
      temperature: 0.2
      max_new_tokens: 1024
      # quantize: 4bit # for a 24 GB card
      sets: [
          dog_on_beach, lizard_on_fish, train_on_indoor, dog_on_beach_bg, dog_on_beach_bg_fg,
          lizard_on_fish_bg, lizard_on_fish_bg_fg, train_on_indoor_bg, train_on_indoor_bg_fg,
          dog_chessboard_fg, dog_chessboard_bg, dog_chessboard_bg_fg, dog_grid_fg, dog_grid_bg,
          dog_grid_bg_fg, dog_horizontal_fg, dog_horizontal_bg, dog_horizontal_bg_fg, dog_vertical_fg,
          dog_vertical_bg, dog_vertical_bg_fg, lizard_chessboard_fg, lizard_chessboard_bg,
          lizard_chessboard_bg_fg, lizard_grid_fg, lizard_grid_bg, lizard_grid_bg_fg,
          lizard_horizontal_fg, lizard_horizontal_bg, lizard_horizontal_bg_fg, lizard_vertical_fg,
          lizard_vertical_bg, lizard_vertical_bg_fg, train_chessboard_fg, train_chessboard_bg,
          train_chessboard_bg_fg, train_grid_fg, train_grid_bg, train_grid_bg_fg, train_horizontal_fg,
          train_horizontal_bg, train_horizontal_bg_fg, train_vertical_fg, train_vertical_bg,
          train_vertical_bg_fg
        ]
  llava16:
    checkpoint: llava-hf/llava-v1.6-vicuna-13b-hf
    <<: *one_image

sets:
  # Whole images
  dog:
    image: data/n02108422_4102.JPEG
    crop: 250
    <<: &whole
      kind: whole
      resample: nearest
      substitution: &from_9 { anchor: 9, targets: [15, 30, 78, 118, 148, 173] }
  lizard: { <<: *whole, image: data/n01629819_74.JPEG, crop: 250 }
  train: { <<: *whole, image: data/n04310018_1941.JPEG, crop: 200 }
  beach: { <<: *whole, image: data/n03888257_482.JPEG, crop: 250 }
  indoor: { <<: *whole, image: data/n03761084_821.JPEG, crop: 200 }
  fish: { <<: *whole, image: data/n01443537_223.JPEG, crop: 200 }

  # Objects turned in place
  koala:
    subject: koala
    background: data/n03888257_482.JPEG
    objects: [{ image: data/koala.png, area: 0.5, at: [0.5, 0.5] }]
    <<: &in_place { kind: in_place, size: 250, substitution: *from_9 }
  vase:
    <<: *in_place
    subject: vase
    background: data/n03761084_821.JPEG
    objects: [&vase { image: data/vase.png, area: 0.05, at: [0.25, 0.82] }]
  vase_toaster:
    <<: *in_place
    subject: vase and toaster
    background: data/n03761084_821.JPEG
    objects: [*vase, { image: data/toaster.png, area: 0.03, at: [0.75, 0.80] }]

  # Blended patches. The paper's scales 1, 2 and 3 are the divisors 1, 4 and 16.
  dog_on_beach:
    scales: [1, 4, 16]
    substitution: &from_3 { anchor: 3, targets: [5, 15, 72, 147, 220, 286, 324] }
    <<: &dog_on_beach
      background: data/n03888257_482.JPEG
      size: [500, 375]
      <<: &dog
        kind: blended
        foreground: data/n02108422_4102.JPEG
        radius: 170
        substitution: false
        prompt: >-
          By how much is the dog in the center inside the circle rotated if it is known that the
          rotation is zero degrees when the dog's legs are vertical?
  lizard_on_fish:
    scales: [1, 4, 16]
    substitution: *from_3
    <<: &lizard_on_fish
      background: data/n01443537_223.JPEG
      size: [500, 333]
      <<: &lizard
        kind: blended
        foreground: data/n01629819_74.JPEG
        radius: 166
        substitution: false
        prompt: >-
          By how much is the lizard in the center inside the circle rotated if it is known that the
          rotation is zero degrees when the lizard is roughly horizontal with its tail pointing left and
          its head pointing right?
  train_on_indoor:
    scales: [1, 4, 16]
    substitution: *from_3
    <<: &train_on_indoor
      background: data/n03761084_821.JPEG
      size: [500, 334]
      <<: &train
        kind: blended
        foreground: data/n04310018_1941.JPEG
        radius: 166
        substitution: false
        prompt: >-
          By how much is the train in the center inside the circle rotated if it is known that the
          rotation is zero degrees when the train is vertical with the train tracks at the bottom and
          the steam from the train going vertically upwards?

  # The background study, on photos
  dog_on_beach_bg: { <<: *dog_on_beach, condition: bg }
  dog_on_beach_bg_fg: { <<: *dog_on_beach, condition: bg_fg }
  lizard_on_fish_bg: { <<: *lizard_on_fish, condition: bg }
  lizard_on_fish_bg_fg: { <<: *lizard_on_fish, condition: bg_fg }
  train_on_indoor_bg: { <<: *train_on_indoor, condition: bg }
  train_on_indoor_bg_fg: { <<: *train_on_indoor, condition: bg_fg }

  # The background study, on synthetic backgrounds
  dog_chessboard_fg: { <<: *dog, background: "pattern:chessboard", condition: fg }
  dog_chessboard_bg: { <<: *dog, background: "pattern:chessboard", condition: bg }
  dog_chessboard_bg_fg: { <<: *dog, background: "pattern:chessboard", condition: bg_fg }
  dog_grid_fg: { <<: *dog, background: "pattern:grid", condition: fg }
  dog_grid_bg: { <<: *dog, background: "pattern:grid", condition: bg }
  dog_grid_bg_fg: { <<: *dog, background: "pattern:grid", condition: bg_fg }
  dog_horizontal_fg: { <<: *dog, background: "pattern:horizontal", condition: fg }
  dog_horizontal_bg: { <<: *dog, background: "pattern:horizontal", condition: bg }
  dog_horizontal_bg_fg: { <<: *dog, background: "pattern:horizontal", condition: bg_fg }
  dog_vertical_fg: { <<: *dog, background: "pattern:vertical", condition: fg }
  dog_vertical_bg: { <<: *dog, background: "pattern:vertical", condition: bg }
  dog_vertical_bg_fg: { <<: *dog, background: "pattern:vertical", condition: bg_fg }
  lizard_chessboard_fg: { <<: *lizard, background: "pattern:chessboard", condition: fg }
  lizard_chessboard_bg: { <<: *lizard, background: "pattern:chessboard", condition: bg }
  lizard_chessboard_bg_fg: { <<: *lizard, background: "pattern:chessboard", condition: bg_fg }
  lizard_grid_fg: { <<: *lizard, background: "pattern:grid", condition: fg }
  lizard_grid_bg: { <<: *lizard, background: "pattern:grid", condition: bg }
  lizard_grid_bg_fg: { <<: *lizard, background: "pattern:grid", condition: bg_fg }
  lizard_horizontal_fg: { <<: *lizard, background: "pattern:horizontal", condition: fg }
  lizard_horizontal_bg: { <<: *lizard, background: "pattern:horizontal", condition: bg }
  lizard_horizontal_bg_fg: { <<: *lizard, background: "pattern:horizontal", condition: bg_fg }
  lizard_vertical_fg: { <<: *lizard, background: "pattern:vertical", condition: fg }
  lizard_vertical_bg: { <<: *lizard, background: "pattern:vertical", condition: bg }
  lizard_vertical_bg_fg: { <<: *lizard, background: "pattern:vertical", condition: bg_fg }
  train_chessboard_fg: { <<: *train, background: "pattern:chessboard", condition: fg }
  train_chessboard_bg: { <<: *train, background: "pattern:chessboard", condition: bg }
  train_chessboard_bg_fg: { <<: *train, background: "pattern:chessboard", condition: bg_fg }
  train_grid_fg: { <<: *train, background: "pattern:grid", condition: fg }
  train_grid_bg: { <<: *train, background: "pattern:grid", condition: bg }
  train_grid_bg_fg: { <<: *train, background: "pattern:grid", condition: bg_fg }
  train_horizontal_fg: { <<: *train, background: "pattern:horizontal", condition: fg }
  train_horizontal_bg: { <<: *train, background: "pattern:horizontal", condition: bg }
  train_horizontal_bg_fg: { <<: *train, background: "pattern:horizontal", condition: bg_fg }
  train_vertical_fg: { <<: *train, background: "pattern:vertical", condition: fg }
  train_vertical_bg: { <<: *train, background: "pattern:vertical", condition: bg }
  train_vertical_bg_fg: { <<: *train, background: "pattern:vertical", condition: bg_fg }

transfer:
  # Figures 81 and 83 to 87
  - { train: dog_on_beach, test: [dog_on_beach_bg, dog_on_beach_bg_fg] }
  - { train: lizard_on_fish, test: [lizard_on_fish_bg, lizard_on_fish_bg_fg] }
  - { train: train_on_indoor, test: [train_on_indoor_bg, train_on_indoor_bg_fg] }
  # Table 6
  - { train: dog_chessboard_fg, test: [dog_chessboard_bg, dog_chessboard_bg_fg] }
  - { train: dog_grid_fg, test: [dog_grid_bg, dog_grid_bg_fg] }
  - { train: dog_horizontal_fg, test: [dog_horizontal_bg, dog_horizontal_bg_fg] }
  - { train: dog_vertical_fg, test: [dog_vertical_bg, dog_vertical_bg_fg] }
  - { train: dog_grid_bg_fg, test: [dog_vertical_bg_fg, dog_horizontal_bg_fg] }
  - { train: dog_chessboard_bg_fg, test: [dog_vertical_bg_fg, dog_horizontal_bg_fg] }
  - { train: dog_grid_bg, test: [dog_vertical_bg, dog_horizontal_bg] }
  # Table 7
  - { train: lizard_chessboard_fg, test: [lizard_chessboard_bg, lizard_chessboard_bg_fg] }
  - { train: lizard_grid_fg, test: [lizard_grid_bg, lizard_grid_bg_fg] }
  - { train: lizard_horizontal_fg, test: [lizard_horizontal_bg, lizard_horizontal_bg_fg] }
  - { train: lizard_vertical_fg, test: [lizard_vertical_bg, lizard_vertical_bg_fg] }
  - { train: lizard_grid_bg_fg, test: [lizard_vertical_bg_fg, lizard_horizontal_bg_fg] }
  - { train: lizard_chessboard_bg_fg, test: [lizard_vertical_bg_fg, lizard_horizontal_bg_fg] }
  - { train: lizard_grid_bg, test: [lizard_vertical_bg, lizard_horizontal_bg] }
  # Table 8
  - { train: train_chessboard_fg, test: [train_chessboard_bg, train_chessboard_bg_fg] }
  - { train: train_grid_fg, test: [train_grid_bg, train_grid_bg_fg] }
  - { train: train_horizontal_fg, test: [train_horizontal_bg, train_horizontal_bg_fg] }
  - { train: train_vertical_fg, test: [train_vertical_bg, train_vertical_bg_fg] }
  - { train: train_grid_bg_fg, test: [train_vertical_bg_fg, train_horizontal_bg_fg] }
  - { train: train_chessboard_bg_fg, test: [train_vertical_bg_fg, train_horizontal_bg_fg] }
  - { train: train_grid_bg, test: [train_vertical_bg, train_horizontal_bg] }

# Shown for each file that is missing. None may be redistributed.
origins:
  data/n02108422_4102.JPEG: the dog photo, in n02108422.tar of the ImageNet training set (image-net.org)
  data/n01629819_74.JPEG: the lizard photo, in n01629819.tar of the ImageNet training set (image-net.org)
  data/n04310018_1941.JPEG: the train photo, in n04310018.tar of the ImageNet training set (image-net.org)
  data/n03888257_482.JPEG: the beach photo, in n03888257.tar of the ImageNet training set (image-net.org)
  data/n03761084_821.JPEG: the indoor photo, in n03761084.tar of the ImageNet training set (image-net.org)
  data/n01443537_223.JPEG: the fish photo, in n01443537.tar of the ImageNet training set (image-net.org)
  data/koala.png: a koala cut-out, with transparency, from SI-Score (github.com/google-research/si-score)
  data/vase.png: a vase cut-out, with transparency, from SI-Score (github.com/google-research/si-score)
  data/toaster.png: a toaster cut-out, with transparency, from SI-Score (github.com/google-research/si-score)
