"""The networks that read spectrograms, each imported when it is first used.

A name leads to a function of `(shapes, classes, paper)` that returns a module. The module takes one
float32[segment, time, width] for each feature and gives logits as [segment, class]. For regression,
`classes` is 1. It may have a `learning_rate` attribute, to replace the usual one.
"""

NETWORKS = {
    "2xconv_fc": "models.cnn.networks:two_conv_fc",
    "3xconv_fc": "models.cnn.networks:three_conv_fc",
    "3xconv_2xfc": "models.cnn.networks:three_conv_two_fc",
    "4xconv_2xfc": "models.cnn.networks:four_conv_two_fc",
    "swin_conv": "models.cnn.swin:swin_conv",
    "2x2xconv_att": "models.cnn.networks:TwoStream",
}
APART = {"2xconv_fc", "3xconv_fc", "3xconv_2xfc", "4xconv_2xfc", "2x2xconv_att"}
"""Those that draw only through `drawn_on`, so that their folds can be trained side by side."""
