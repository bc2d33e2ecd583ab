# By a GGUF file's general.architecture: the model_type of its config where that differs, and what llama.cpp
# assumes of keys that the file leaves out. Source: llama.cpp f5e6915c2, src/models/*.cpp.
# `starts_whole` means that the first block of each period, and not the last, attends to the whole context.
afmoe: &fourth {defaults: {attention.sliding_window_pattern: 4}}
cohere2: *fourth
cohere2moe: &first_of_four {defaults: {attention.sliding_window_pattern: 4, starts_whole: true}}
laguna: *first_of_four
smallthinker: *first_of_four
exaone4: *fourth
exaone-moe: {model_type: exaone_moe, defaults: {attention.sliding_window_pattern: 4, attention.sliding_window: 128}}
olmo2: *fourth
plamo3: {defaults: {attention.sliding_window_pattern: 8}}
gemma2: {defaults: {attention.sliding_window_pattern: 2, attention.sliding_window: 4096}}
gemma3: {model_type: gemma3_text, defaults: {attention.sliding_window_pattern: 6}}
gemma3n: {model_type: gemma3n_text, defaults: {attention.sliding_window_pattern: 5}}
gemma4: {model_type: gemma4_text}
gpt-oss: {model_type: gpt_oss, defaults: {attention.sliding_window_pattern: 2}}
llama4: {model_type: llama4_text, defaults: {attention.sliding_window_pattern: 4, attention.sliding_window: 8192}}
deepseek2: {model_type: deepseek_v2}
deepseek32: {model_type: deepseek_v32}
deepseek4: {model_type: deepseek_v4, defaults: {attention.sliding_window_pattern: 0}}
falcon-h1: {model_type: falcon_h1}
glm4moe: {model_type: glm4_moe}
glm-dsa: {model_type: glm_moe_dsa}
glm5-next: {model_type: glm5_next_text}
gptneox: {model_type: gpt_neox}
granitehybrid: {model_type: granitemoehybrid}
kimi-k3: {model_type: kimi_linear}
kimi-linear: {model_type: kimi_linear}
lfm2moe: {model_type: lfm2_moe}
minimax-m2: {model_type: minimax_m2}
nemotron_h_moe: {model_type: nemotron_h}
qwen2moe: {model_type: qwen2_moe}
qwen2vl: {model_type: qwen2_vl_text}
qwen3moe: {model_type: qwen3_moe}
qwen3next: {model_type: qwen3_next}
qwen3vl: {model_type: qwen3_vl_text}
qwen3vlmoe: {model_type: qwen3_vl_moe_text}
qwen35: {model_type: qwen3_5_text}
qwen35moe: {model_type: qwen3_5_moe_text}
qwen4exp: {model_type: qwen4_exp_text}

bert: &encoder {is_encoder: true}
eurobert: *encoder
gemma-embedding: *encoder
jina-bert-v2: *encoder
jina-bert-v3: *encoder
llama-embed: *encoder
modern-bert: *encoder
neo-bert: *encoder
nomic-bert: *encoder
nomic-bert-moe: *encoder
t5encoder: *encoder
