# ResNet-50 on a Snapdragon 8 Gen 3, under budgets for latency, memory and accuracy. Needs the onnx extra.
problem: htp
model: onnx:resnet50    # the weightless graph that ships with the onnx package; or your own net.onnx
hardware: sd-8-gen-3-htp
precisions: [FP16, W8A16, W8A8]
fusion_patterns: ["Add|Sum + Relu"]   # beside the built-in ones; AIMET fuses this too for the HTP
memory_pool: true
# sensitivity: profile.json   # from `moosearch profile net.onnx --inputs samples.npy --out profile.json`
objectives: [accuracy, latency, memory]
constraints: ["latency <= 1.2ms", "memory <= 45MB", "accuracy >= 92"]
budget: 5s
seed: 1
