# The ONNX operators that have a cost rule, by kind. Fused and quantised ones are costed as these, by
# onnx_twins.py. Any other is reported as unknown.
kinds:
  convolution: [Conv, ConvTranspose]
  matmul: [Einsum, Gemm, GRU, LSTM, MatMul, RNN]
  batch_norm: [BatchNormalization]
  norm: [GroupNormalization, InstanceNormalization, LayerNormalization, LpNormalization, LRN,
    MeanVarianceNormalization, RMSNormalization]
  activation: [Celu, Clip, Elu, Erf, Gelu, HardSigmoid, HardSwish, LeakyRelu, Mish, PRelu, Relu, Selu,
    Sigmoid, Softplus, Softsign, Swish, Tanh, ThresholdedRelu]
  softmax: [LogSoftmax, Softmax]
  elementwise: [Abs, Add, And, Ceil, Cos, CumSum, DequantizeLinear, Div, DynamicQuantizeLinear, Equal, Exp,
    Floor, Greater, GreaterOrEqual, IsInf, IsNaN, Less, LessOrEqual, Log, Max, Mean, Min, Mod, Mul, Neg,
    Not, Or, Pow, QuantizeLinear, Reciprocal, Resize, Round, Sign, Sin, Sqrt, Sub, Sum,
    Upsample, Where, Xor]
  pool: [ArgMax, ArgMin, AveragePool, GlobalAveragePool, GlobalLpPool, GlobalMaxPool, LpPool, MaxPool,
    ReduceL1, ReduceL2, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum,
    ReduceSumSquare, TopK]
  copy: [Cast, CastLike, Concat, DepthToSpace, Expand, Gather, GatherElements, GatherND, Pad,
    ScatterElements, ScatterND, Slice, SpaceToDepth, Split, Tile, Transpose, Trilu]
  view: [Dropout, Flatten, Identity, Reshape, Squeeze, Unsqueeze]

# Those that are worked out on small constants, since shapes may follow from them. No other is ever run.
shape_arithmetic: [Abs, Add, And, Cast, Ceil, Clip, Concat, Constant, ConstantOfShape, Div, Equal, Expand,
  Flatten, Floor, Gather, Greater, Identity, Less, Max, Min, Mod, Mul, Neg, Not, Or, Pow, Range, ReduceMax,
  ReduceProd, Reshape, Slice, Split, Sqrt, Squeeze, Sub, Tile, Transpose, Unsqueeze, Where]
