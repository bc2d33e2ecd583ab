# What the serving simulator assumes before any fit. These are estimates; calibration.json holds the fit.

# Each parameter's least, starting and greatest value, then its spread: how far a fit is expected to move it,
# as a standard deviation of its logarithm.
parameters:
  bandwidth_share: [0.01, 0.85, 0.98, 0.12]   # of peak bandwidth, when reading weights
  kv_share: [0.01, 0.75, 0.98, 0.2]           # of peak bandwidth, when reading the KV cache
  arithmetic_share: [0.002, 0.65, 0.98, 0.3]  # of the peak, in 16-bit matrix products
  attention_share: [0.002, 0.45, 0.95, 0.3]   # of the peak, in attention
  narrow_cost: [0.1, 1.2, 30, 0.3]            # how much less of their own peak 8-bit products reach
  weight_only_cost: [1.0, 1.25, 10, 0.15]     # how much slower 16-bit products are on quantised weights
  unpack_tokens: [0.05, 16, 400, 0.7]         # unpacking a weight costs the arithmetic of this many tokens
  exposed_share: [0.01, 0.15, 1.0, 0.5]       # of the shorter of traffic and arithmetic: the part not hidden
  launch_us: [0.2, 3, 1000, 0.5]              # for each operation
  unfused_us: [0.02, 0.5, 200, 0.7]           # and more for a matrix, once a pass has several tokens
  step_us: [5, 300, 50000, 0.3]               # for each pass through the model
  sequence_us: [0.5, 10, 5000, 0.7]           # for each token sampled
  prefill_block_us: [1, 300, 10000, 0.3]      # the least that a block takes in a pass with prompt tokens
  communication_cost: [0.5, 1.1, 4, 0.1]      # transfers inside an engine, against a bare benchmark's
  vector_cost: [0.01, 0.5, 60, 0.7]           # what each further token adds in a matrix-vector kernel, in tokens,
  tile_tokens: [0.1, 24, 400, 0.5]            # until a tile of this many tokens is cheaper
  decode_attention_cost: [0.2, 2, 100, 0.6]   # how much less of the peak one new token's attention reaches,
  latent_cost: [0.05, 0.7, 20, 0.4]           # and the same again for latent attention
  latent_us: [0.2, 15, 1000, 0.7]             # for its further norms, and products into and out of that space
  quantise_us: [0.05, 1.5, 200, 0.7]          # for rounding the input of a narrow product
  convert_ns: [0.001, 0.5, 100, 0.7]          # for each weight that a build with BLAS turns into a float
  routing_skew: [0.05, 0.9, 4, 0.3]           # the deviation of the experts' popularity, over its mean
  routing_us: [0.2, 20, 3000, 0.6]            # for sorting a block's tokens by their experts, and summing
  router_us: [0.2, 15, 3000, 0.7]             # for scoring and choosing those, which no time of a kernel includes
  dispatch_us: [0.2, 25, 3000, 0.7]           # and more, where the tokens travel to other devices' experts
  shuffle_copies: [0.1, 3, 60, 0.5]           # how often a token's state is moved for each of its experts
  expert_read_cost: [0.7, 1.1, 5, 0.12]       # how much slower experts' weights are read than dense ones,
  expert_cost: [0.3, 1.4, 20, 0.3]            # and multiplied
  expert_narrow_cost: [0.3, 1.2, 20, 0.4]     # and more in 8-bit and 4-bit products
  expert_tile_tokens: [0.1, 24, 1000, 0.5]    # each expert's tile
  scan_cost: [1, 20, 2000, 0.7]               # how much less than the 16-bit peak a recurrent update reaches
  state_cost: [0.5, 1.3, 20, 0.5]             # how much slower its state is moved than a KV cache
  scan_us: [0.2, 15, 3000, 0.7]               # for the small kernels around it
  stream_share: [0.05, 0.6, 0.98, 0.3]        # of the link's rate, when weights are copied from the host
  handover_us: [1, 25, 2000, 0.6]             # for each hand-over between the host and a GPU
  idle_power: [0.08, 0.16, 0.5, 0.02]         # shares of TDP: awake and waiting, which no fitted row shows alone,
  running_power: [0.01, 0.15, 0.6, 0.4]       # added while any kernel runs,
  memory_power: [0.1, 0.45, 0.9, 0.4]         # added when reading weights at peak bandwidth,
  kv_power: [0.1, 0.55, 1.2, 0.4]             # added when attending to the KV cache at that rate,
  arithmetic_power: [0.1, 0.65, 1.5, 0.4]     # and added while the arithmetic units work

# A calibration that does not set one of these was fitted without its effect, which this value turns off.
without_effect: {tile_tokens: 0, decode_attention_cost: 1, latent_cost: 1, routing_skew: 0, routing_us: 0,
                 expert_read_cost: 1, expert_cost: 1, expert_tile_tokens: 0, quantise_us: 0, unfused_us: 0,
                 running_power: 0, convert_ns: 0, latent_us: 0, shuffle_copies: 0, router_us: 0,
                 expert_narrow_cost: 1}
# These are off unless `starting_values` names them. Only some builds convert weights, which a user's own
# measurements must show. Only on servers do the measurements tell the others from the costs around them.
off_at_start: [convert_ns, latent_us, shuffle_copies, router_us, expert_narrow_cost]

# Each quantised format's arithmetic, unpacking included, is also multiplied by a cost of its own. It starts at the
# format's `arithmetic_cost`.
format_cost: [0.1, 1.0, 10, 0.15]
# Starting values that differ, by engine/vendor/memory.
starting_values:
  vllm: &server {latent_us: 15, shuffle_copies: 3, router_us: 15, expert_narrow_cost: 1.2}
  sglang: *server
  tensorrt-llm: *server
  llama.cpp: {arithmetic_share: 0.4, attention_share: 0.2, narrow_cost: 1.3, weight_only_cost: 1.1,
              kv_share: 0.6, sequence_us: 60, prefill_block_us: 60, unpack_tokens: 3, vector_cost: 2,
              unfused_us: 2}
  llama.cpp/apple: {arithmetic_share: 0.7, attention_share: 0.35, launch_us: 6, unpack_tokens: 1}
  llama.cpp/cpu: &cpu {bandwidth_share: 0.7, arithmetic_share: 0.5, attention_share: 0.25, narrow_cost: 2,
                       unpack_tokens: 1, launch_us: 5, prefill_block_us: 5, exposed_share: 0.3}
  generic/cpu: *cpu
  generic/apple: {launch_us: 6, unpack_tokens: 1}
  generic/qualcomm: &phone {bandwidth_share: 0.75, weight_only_cost: 1.05, unpack_tokens: 4,
                            launch_us: 8, step_us: 1000, prefill_block_us: 10}
  qnn: *phone

