"""Random-weight checkpoints of the real classes, saved the way their publishers saved them.

Sizes of images and patches are always the published ones. Widths and depths are tiny unless `full`.
"""

import json
import re
import shutil
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

PAPER = {
    "onevision": "llava-hf/llava-onevision-qwen2-7b-ov-hf",
    "qwen": "Qwen/Qwen2.5-VL-7B-Instruct",
    "llava15": "llava-hf/llava-1.5-13b-hf",
    "llava16": "llava-hf/llava-v1.6-vicuna-13b-hf",
}
IMAGE_TEXT = (*PAPER, "smolvlm", "qwen3", "gemma3", "internvl")
ENCODERS = ("siglip", "clip", "dinov2", "vit")
OTHER_ENCODERS = ("resnet", "convnext", "swin", "naflex", "mae")
VISION_SHARD, LANGUAGE_SHARD = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
TINY = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
TINY_TEXT = TINY | {"hidden_size": 32, "num_hidden_layers": 2, "num_key_value_heads": 2, "initializer_range": 0.2}
QWEN_7B = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "num_attention_heads": 28}
QWEN_7B |= {"num_key_value_heads": 4, "vocab_size": 152064}
VICUNA_13B = {"hidden_size": 5120, "intermediate_size": 13824, "num_hidden_layers": 40, "num_attention_heads": 40}
VICUNA_13B |= {"num_key_value_heads": 40, "vocab_size": 32064}
CLIP_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
SIGLIP_400M = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 26, "num_attention_heads": 16}
QWEN_TOKENS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
}


def _tokenizer(**special):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return hf.TokenizersBackend(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", pad_token="<pad>", extra_special_tokens=special
    )


def _template(image):
    return (
        "{% if messages[0]['role'] == 'system' %}{{ messages[0]['content'][0]['text'] }} {% endif %}"
        "USER: {% for part in messages[-1]['content'] %}{% if part['type'] == 'image' %}" + image
        + "{% else %}{{ part['text'] }}{% endif %}{% endfor %} ASSISTANT:"
    )  # fmt: skip


def _text(tokenizer, model_type, sizes=None, **extra):
    tokens = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    return {"model_type": model_type, "vocab_size": len(tokenizer) + 8, **tokens, **(sizes or TINY_TEXT), **extra}


def _llava(full, tiled=False):
    tokenizer, size = _tokenizer(image_token="<image>"), {"size": {"shortest_edge": 336}, "crop_size": 336}
    vision = {"model_type": "clip_vision_model", "image_size": 336, "patch_size": 14, **(CLIP_LARGE if full else TINY)}
    parts = {"vision_config": vision, "text_config": _text(tokenizer, "llama", full and VICUNA_13B)}
    options = {"tokenizer": tokenizer, "patch_size": 14, "chat_template": _template("<image>")}
    options |= {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    if tiled:
        config = hf.LlavaNextConfig(**parts, image_token_index=tokenizer.image_token_id)
        return config, hf.LlavaNextProcessor(hf.LlavaNextImageProcessor(**size), **options)
    config = hf.LlavaConfig(**parts, image_token_index=tokenizer.image_token_id)
    return config, hf.LlavaProcessor(hf.CLIPImageProcessor(**size), **options)


def _onevision(full):
    tokenizer = _tokenizer(image_token="<image>", video_token="<video>")
    vision = {"model_type": "siglip_vision_model", "image_size": 384, "patch_size": 14, "vision_use_head": False}
    config = hf.LlavaOnevisionConfig(
        vision_config=vision | (SIGLIP_400M if full else TINY),
        text_config=_text(tokenizer, "qwen2", full and QWEN_7B),
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
    )
    parts = hf.LlavaOnevisionImageProcessor(), tokenizer, hf.LlavaOnevisionVideoProcessor()
    return config, hf.LlavaOnevisionProcessor(*parts, 729, "full", _template("<image>"))


def _qwen(full, third=False):
    tokenizer = _tokenizer(**QWEN_TOKENS)
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in QWEN_TOKENS.items()}
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24] if full else [2, 3, 3]}
    vision = {"depth": 3, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    template = _template("<|vision_start|><|image_pad|><|vision_end|>")
    images = hf.Qwen2VLImageProcessor(min_pixels=3136, max_pixels=12845056, patch_size=16 if third else 14)
    if third:
        text = _text(tokenizer, "qwen3_vl_text", rope_parameters=rope, head_dim=16)
        config = hf.Qwen3VLConfig(vision_config=vision | {"deepstack_visual_indexes": [1]}, text_config=text, **ids)
        return config, hf.Qwen3VLProcessor(images, tokenizer, hf.Qwen3VLVideoProcessor(), template)
    vision |= {"fullatt_block_indexes": [1]}
    if full:
        vision = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584}
    text = _text(tokenizer, "qwen2_5_vl_text", full and QWEN_7B, rope_parameters=rope)
    config = hf.Qwen2_5_VLConfig(vision_config=vision, text_config=text, **ids)
    return config, hf.Qwen2_5_VLProcessor(images, tokenizer, hf.Qwen2VLVideoProcessor(), template)


def _smolvlm(_):
    tokenizer = _tokenizer(image_token="<image>")
    images = hf.Idefics3ImageProcessor(size={"longest_edge": 128}, max_image_size={"longest_edge": 64})
    processor = hf.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=_template("<image>"))
    vision = TINY | {"image_size": 64, "patch_size": 16}
    text, ids = (
        _text(tokenizer, "llama"),
        {"image_token_id": tokenizer.image_token_id, "pad_token_id": tokenizer.pad_token_id},
    )
    return hf.Idefics3Config(vision_config=vision, text_config=text, **ids), processor


def _gemma3(_):
    tokenizer = _tokenizer(image_token="<image_soft_token>", boi_token="<start_of_image>", eoi_token="<end_of_image>")
    config = hf.Gemma3Config(
        vision_config=TINY | {"image_size": 56, "patch_size": 14, "vision_use_head": False},
        text_config=_text(tokenizer, "gemma3_text", head_dim=16, sliding_window=32),
        mm_tokens_per_image=4,
        **{f"{name}_token_index": getattr(tokenizer, f"{name}_token_id") for name in ("image", "boi", "eoi")},
    )
    images = hf.Gemma3ImageProcessor(size={"height": 56, "width": 56})
    return config, hf.Gemma3Processor(images, tokenizer, _template("<start_of_image>"), image_seq_length=4)


def _internvl(_):
    special = {"start_image_token": "<img>", "end_image_token": "</img>", "video_token": "<video>"}
    tokenizer = _tokenizer(context_image_token="<IMG_CONTEXT>", **special)
    config = hf.InternVLConfig(
        vision_config=TINY | {"image_size": [56, 56], "patch_size": [14, 14]},
        text_config=_text(tokenizer, "qwen2"),
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
    )
    images = hf.GotOcr2ImageProcessor(size={"height": 56, "width": 56}, max_patches=4)
    return config, hf.InternVLProcessor(images, tokenizer, hf.InternVLVideoProcessor(), 4, _template("<IMG_CONTEXT>"))


def _encoder(name):
    vision, text = (
        TINY | {"image_size": 32, "patch_size": 8},
        TINY | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1},
    )
    square, cropped = {"size": {"height": 32, "width": 32}}, {"size": {"shortest_edge": 32}, "crop_size": 32}
    if name == "siglip":
        return hf.SiglipModel(hf.SiglipConfig(vision_config=vision, text_config=text)), hf.SiglipImageProcessor(
            **square
        )
    if name == "clip":
        return hf.CLIPModel(hf.CLIPConfig(vision_config=vision, text_config=text)), hf.CLIPImageProcessor(**cropped)
    if name == "resnet":
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        return hf.ResNetForImageClassification(config), hf.ConvNextImageProcessor(size={"shortest_edge": 32})
    if name == "convnext":
        config = hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1])
        return hf.ConvNextModel(config), hf.ConvNextImageProcessor(size={"shortest_edge": 32})
    if name == "swin":
        config = hf.SwinConfig(image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=2)
        return hf.SwinModel(config), hf.ViTImageProcessor(**square)
    if name == "naflex":
        config = hf.Siglip2Config(vision_config=TINY | {"patch_size": 8, "num_patches": 16}, text_config=text)
        return hf.Siglip2Model(config), hf.Siglip2ImageProcessor(patch_size=8, max_num_patches=36)
    if name == "mae":
        decoder = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "decoder_intermediate_size": 16}
        return hf.ViTMAEForPreTraining(hf.ViTMAEConfig(**vision, **decoder)), hf.ViTImageProcessor(**square)
    if name == "dinov2":
        return hf.Dinov2Model(hf.Dinov2Config(**vision)), hf.BitImageProcessor(**cropped)
    return hf.ViTForImageClassification(hf.ViTConfig(**vision)), hf.ViTImageProcessor(**square)


def describe(name, full=False):
    """The config and the processor of an image-text model."""
    builders = {"llava15": _llava, "onevision": _onevision, "qwen": _qwen, "smolvlm": _smolvlm}
    builders |= {"gemma3": _gemma3, "internvl": _internvl}
    builders |= {"llava16": lambda full: _llava(full, tiled=True), "qwen3": lambda full: _qwen(full, third=True)}
    return builders[name](full)


def build(name, folder, seed=0):
    folder = Path(folder)
    torch.manual_seed(seed)
    if name in ENCODERS + OTHER_ENCODERS:
        model, processor = _encoder(name)
    else:
        config, processor = describe(name)
        model = hf.AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():  # so that no weight is still what a fresh model would give it
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if name in IMAGE_TEXT:
        _shard(folder, siglip_or_clip=name in ("onevision", "llava15", "llava16", "gemma3"))
    return folder


def thinking(checkpoint, folder):
    """A copy whose chat template opens the thinking. The closing tag is a special token, which decoding would drop."""
    processor = hf.AutoProcessor.from_pretrained(shutil.copytree(checkpoint, folder))
    processor.chat_template += "{{ '<think>\\n' }}"
    processor.tokenizer.add_tokens(["</think>"], special_tokens=True)
    processor.save_pretrained(folder)
    return folder


def _shard(folder, siglip_or_clip):
    weights = load_file(folder / "model.safetensors")
    if siglip_or_clip:
        weights = {
            re.sub(r"^vision_tower\.(?!vision_model)", "vision_tower.vision_model.", key): value
            for key, value in weights.items()
        }
    vision = re.compile("vision|visual|projector|connector|image_newline")
    shards = {key: VISION_SHARD if vision.search(key) else LANGUAGE_SHARD for key in weights}
    for shard in (VISION_SHARD, LANGUAGE_SHARD):
        save_file(
            {key: value for key, value in weights.items() if shards[key] == shard}, folder / shard, {"format": "pt"}
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    (folder / "model.safetensors").unlink()
