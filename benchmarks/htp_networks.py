"""The networks that Qualcomm AI Hub has timed, rebuilt with random weights as ONNX graphs.

Each has the builder and the input size that ``qai-hub-models`` 0.65.0 gives it. They need PyTorch and
transformers, and most need torchvision or timm.
"""

import importlib
import itertools
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from moosearch.models.readers.onnx_graph import read_onnx_graph


@dataclass(frozen=True)
class Network:
    #: Networks of one design are left out of the fit together.
    family: str
    #: Gives the module and its example inputs.
    build: Callable


def _image(side, channels=3, width=None):
    import torch

    return (torch.zeros(1, channels, side, width or side),)


def torchvision(family, builder, side=224, **keys):
    def build():
        return importlib.import_module("torchvision.models").get_model(builder, **keys), _image(side)

    return Network(family, build)


def timm(family, builder, side=224):
    return Network(family, lambda: (importlib.import_module("timm").create_model(builder), _image(side)))


def _transformer(head, model_type, keys):
    import transformers

    config = transformers.AutoConfig.for_model(model_type, attn_implementation="eager", **keys)
    return getattr(transformers, f"AutoModel{head}").from_config(config)


def vision(family, model_type, side=224, head="ForImageClassification", **keys):
    return Network(
        family, lambda: (_transformer(head, model_type, {"num_labels": 1000} | keys), _image(side))
    )


def encoder(model_type, head="ForMaskedLM", tokens=384, **keys):
    def build():
        import torch

        class Masked(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.net = _transformer(head, model_type, keys)

            def forward(self, ids, mask):
                return self.net(input_ids=ids, attention_mask=(1 - mask[:, None, None, :]) * -1e4)[0]

        return Masked(), (torch.zeros(1, tokens, dtype=torch.long), torch.ones(1, tokens))

    return Network("BERT", build)


def plain_convolutions(family, channels, side, activation):
    """A chain of 3 x 3 convolutions, as denoisers and upscalers are."""

    def build():
        from torch import nn

        layers = []
        for taken, given in itertools.pairwise(channels):
            layers += [
                nn.Conv2d(taken, given, 3, padding=1),
                nn.PReLU(given) if activation == "prelu" else nn.ReLU(),
            ]
        return nn.Sequential(*layers[:-1]), _image(side, channels[0])

    return Network(family, build)


NETWORKS = {
    "resnet18": torchvision("ResNet", "resnet18"),
    "resnet50": torchvision("ResNet", "resnet50"),
    "resnet101": torchvision("ResNet", "resnet101"),
    "wideresnet50": torchvision("ResNet", "wide_resnet50_2"),
    "resnext50": torchvision("ResNeXt", "resnext50_32x4d"),
    "resnext101": torchvision("ResNeXt", "resnext101_32x8d"),
    "dla102x": timm("DLA", "dla102x"),
    "regnet": torchvision("RegNet", "regnet_x_3_2gf"),
    "regnet_y_800mf": torchvision("RegNet", "regnet_y_800mf"),
    "densenet121": torchvision("DenseNet", "densenet121"),
    "googlenet": torchvision("Inception", "googlenet", aux_logits=False, init_weights=False),
    "inception_v3": torchvision("Inception", "inception_v3", 299, aux_logits=False, init_weights=False),
    "inception_v4": timm("Inception", "inception_v4", 299),
    "squeezenet1_1": torchvision("SqueezeNet", "squeezenet1_1"),
    "shufflenet_v2": torchvision("ShuffleNet", "shufflenet_v2_x0_5"),
    "mnasnet05": torchvision("MobileNet", "mnasnet0_5"),
    "mobilenet_v2": torchvision("MobileNet", "mobilenet_v2"),
    "mobilenet_v3_large": torchvision("MobileNet", "mobilenet_v3_large"),
    "mobilenet_v3_small": torchvision("MobileNet", "mobilenet_v3_small"),
    "efficientnet_b0": torchvision("EfficientNet", "efficientnet_b0"),
    "efficientnet_b4": torchvision("EfficientNet", "efficientnet_b4", 380),
    "efficientnet_lite4": timm("EfficientNet", "efficientnet_lite4", 300),
    "efficientnet_v2_s": torchvision("EfficientNet", "efficientnet_v2_s", 384),
    "convnext_tiny": torchvision("ConvNeXt", "convnext_tiny"),
    "convnext_base": torchvision("ConvNeXt", "convnext_base"),
    "dncnn": plain_convolutions("DnCNN", [1, *[64] * 16, 1], 256, "relu"),
    "real_esrgan_general_x4v3": plain_convolutions("Real-ESRGAN", [3, *[64] * 33, 48], 128, "prelu"),
    "mobile_vit": vision("MobileViT", "mobilevit", 256),
    "swin_tiny": torchvision("Swin", "swin_t"),
    "swin_base": torchvision("Swin", "swin_b"),
    "vit": vision("ViT", "vit"),
    "beit": vision("ViT", "beit", use_relative_position_bias=True),
    "bert_base_uncased_hf": encoder("bert"),
    "distil_bert_base_uncased_hf": encoder("distilbert"),
    "albert_base_v2_hf": encoder("albert", hidden_size=768, num_attention_heads=12, intermediate_size=3072),
    "electra_bert_base_discrim_google": encoder(
        "electra",
        "ForPreTraining",
        embedding_size=768,
        hidden_size=768,
        num_attention_heads=12,
        intermediate_size=3072,
    ),
    "minilm_v2": encoder("bert", "", 128, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
}
#: These had no part in the fit, nor in choosing the model's form.
UNSEEN = {
    "fcn_resnet50": torchvision("FCN", "fcn_resnet50", 520, weights_backbone=None),
    "efficientformer": timm("EfficientFormer", "efficientformer_l1"),
    "segformer_base": vision("SegFormer", "segformer", 512, "ForSemanticSegmentation", num_labels=150),
    "mobile_bert_uncased_google": encoder("mobilebert"),
    "nasnet": timm("NASNet", "nasnetalarge", 331),
}


def graph_of(name):
    import torch

    with tempfile.TemporaryDirectory() as folder, torch.no_grad(), warnings.catch_warnings(action="ignore"):
        module, inputs = (NETWORKS | UNSEEN)[name].build()
        # The exporter stores equal tensors once, and freshly made biases are all zero.
        for parameter in module.parameters():
            if parameter.ndim != 2 or not parameter.any():
                parameter.uniform_(-0.02, 0.02)
        path = Path(folder) / f"{name}.onnx"
        torch.onnx.export(module.eval(), inputs, path, dynamo=False, opset_version=17)
        return read_onnx_graph(str(path))
