# The families whose makers release only quantised weights, by `model_type`, and the formats of those releases.
# Source: the `quantization_config` of each maker's own repository. Any other format is someone's rounded copy.
gpt_oss: [MXFP4]
deepseek_v3: [FP8_BLOCK]
deepseek_v32: [FP8_BLOCK]
deepseek_v4: [FP8_BLOCK, MXFP4]
kimi_k2: [FP8_BLOCK, W4A16_G32]
kimi_k25: [W4A16_G32]
kimi_k3: [MXFP4A16]
minimax_m2: [FP8_BLOCK]
