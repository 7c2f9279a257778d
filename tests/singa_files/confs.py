"""Jobs in the manner of SINGA 0.3's examples."""


def layer(name, kind, sources, body=""):
    reads = " ".join(f'srclayers: "{source}"' for source in sources.split())
    return f'  layer {{\n    name: "{name}"\n    type: {kind}\n    {reads}\n    {body}\n  }}\n'


def data(store, train_batch, test_batch=100):
    return "".join(
        layer("data", "kRecordInput", "", f'store_conf {{ backend: "kvfile" {store} {own} }} include: {phase}')
        for phase, own in (
            ("kTrain", f'path: "examples/set/train.bin" batchsize: {train_batch}'),
            ("kTest", f'path: "examples/set/test.bin" batchsize: {test_batch}'),
        )
    )


def chain(*stages, first="data"):
    """Each stage is (name, type, body), and reads the one before."""
    names = [first, *(stage[0] for stage in stages)]
    layers = "".join(layer(name, kind, source, body) for (name, kind, body), source in zip(stages, names, strict=False))
    return layers + layer("loss", "kSoftmaxLoss", f"{names[-1]} data", "softmaxloss_conf { topk: 1 }")


def params(name, weight, bias):
    return f'param {{ name: "w_{name}" {weight} }} param {{ name: "b_{name}" {bias} }}'


def conv(name, filters, kernel, stride, pad, weight, bias):
    settings = f"convolution_conf {{ num_filters: {filters} kernel: {kernel} stride: {stride} pad: {pad} }}"
    return name, "kCConvolution", f"{settings} {params(name, weight, bias)}"


def dense(name, units, weight, bias):
    return name, "kInnerProduct", f"innerproduct_conf {{ num_output: {units} }} {params(name, weight, bias)}"


def pool(name, method, kernel):
    return name, "kCPooling", f"pooling_conf {{ pool: {method} kernel: {kernel} }}"


def lrn(name, size, alpha):
    return name, "kLRN", f"lrn_conf {{ local_size: {size} alpha: {alpha} beta: 0.75 }}"


def relu(name):
    return name, "kReLU", ""


def gaussian(std):
    return f"init {{ type: kGaussian std: {std} }}"


def constant(value):
    return f"init {{ type: kConstant value: {value} }}"


def job(layers, updater="type: kSGD", head="train_steps: 1000"):
    return (
        f"{head}\ntrain_one_batch {{ alg: kBP }}\nupdater {{ {updater} }}\nneuralnet {{\n{layers}}}\n"
        'cluster {\n  nworker_groups: 1\n  workspace: "examples/set"\n}\n'
    )


FAST_ZERO = f"lr_scale: 2.0 {constant(0)}"

CIFAR10 = job(
    data('mean_file: "examples/set/mean.bin" shape: 3 shape: 32 shape: 32', 100)
    + chain(
        *(conv("conv1", 32, 5, 1, 2, gaussian(0.0001), FAST_ZERO), pool("pool1", "MAX", 3), relu("relu1")),
        *(lrn("norm1", 3, "5e-05"), conv("conv2", 32, 5, 1, 2, gaussian(0.01), FAST_ZERO), relu("relu2")),
        *(pool("pool2", "AVG", 3), lrn("norm2", 3, "5e-05"), conv("conv3", 64, 5, 1, 2, gaussian(0.01), constant(0))),
        *(relu("relu3"), pool("pool3", "AVG", 3)),
        dense("ip1", 10, f"wd_scale: 250 {gaussian(0.01)}", f"wd_scale: 0 {FAST_ZERO}"),
    ),
    """type: kSGD weight_decay: 0.004 momentum: 0.9
    learning_rate { type: kFixedStep fixedstep_conf: {
      step: 0 step: 60000 step: 65000 step_lr: 0.001 step_lr: 0.0001 step_lr: 0.00001 } }""",
    'name: "cifar10-convnet"\ntrain_steps: 1000\ntest_steps: 100\ntest_freq: 200\ndisp_freq: 50',
)

SMALL = "init { type: kUniform low: -0.05 high: 0.05 }"
MNIST_MLP = job(
    data("random_skip: 5000 shape: 784 std_value: 127.5 mean_value: 127.5", 64)
    + chain(
        *(
            stage
            for number, units in enumerate((2500, 2000, 1500, 1000, 500))
            for stage in (dense(f"fc{number}", units, SMALL, SMALL), (f"tanh{number}", "kSTanh", ""))
        ),
        dense("fc5", 10, SMALL, SMALL),
    ),
    "type: kSGD learning_rate { type: kStep base_lr: 0.001 step_conf { change_freq: 60 gamma: 0.997 } }",
)

BY_FAN = "init { type: kUniformSqrtFanIn }"
MNIST_CONV = job(
    data("random_skip: 5000 std_value: 255 shape: 1 shape: 28 shape: 28", 64)
    + chain(
        *(conv("conv1", 20, 5, 1, 0, BY_FAN, FAST_ZERO), pool("pool1", "MAX", 2)),
        *(conv("conv2", 50, 5, 1, 0, BY_FAN, FAST_ZERO), pool("pool2", "MAX", 2)),
        *(dense("ip1", 500, BY_FAN, FAST_ZERO), relu("relu1"), dense("ip2", 10, BY_FAN, FAST_ZERO)),
    ),
    """momentum: 0.9 weight_decay: 0.0005 type: kSGD
    learning_rate { type: kInverse base_lr: 0.01 inverse_conf { gamma: 0.0001 pow: 0.75 } }""",
    "train_steps: 10000",
)

ZERO, ONE = (f"lr_scale: 2 wd_scale: 0 {constant(value)}" for value in (0, 1))
ALEXNET = job(
    data('mean_file: "examples/set/mean.bin" shape: 3 shape: 256 shape: 256', 256)
    + layer("image", "kImagePreprocess", "data", "rgbimage_conf { cropsize: 227 mirror: true }")
    + chain(
        *(conv("conv1", 96, 11, 4, 0, gaussian(0.01), ZERO), relu("relu1"), pool("pool1", "MAX", 3)),
        *(lrn("norm1", 5, 0.0001), conv("conv2", 256, 5, 1, 2, gaussian(0.01), ONE), relu("relu2")),
        *(pool("pool2", "MAX", 3), lrn("norm2", 5, 0.0001), conv("conv3", 384, 3, 1, 1, gaussian(0.01), ZERO)),
        *(relu("relu3"), conv("conv4", 384, 3, 1, 1, gaussian(0.01), ONE), relu("relu4")),
        *(conv("conv5", 256, 3, 1, 1, gaussian(0.01), ONE), relu("relu5"), pool("pool5", "MAX", 3)),
        *(dense("ip6", 4096, gaussian(0.005), ONE), relu("relu6"), ("drop6", "kDropout", "")),
        *(dense("ip7", 4096, gaussian(0.005), ONE), relu("relu7"), ("drop7", "kDropout", "")),
        dense("ip8", 1000, gaussian(0.01), ZERO),
        first="image",
    ),
    """type: kSGD weight_decay: 0.0005 momentum: 0.9
    learning_rate { type: kStep base_lr: 0.01 step_conf { gamma: 0.1 change_freq: 100000 } }""",
    "train_steps: 450000\ncheckpoint_freq: 100000\ncheckpoint_after: 100000\ngpu: 2",
)

TINY_LAYERS = data("shape: 4", 4) + chain(
    dense("hidden", 4, SMALL, SMALL), relu("relu"), dense("scores", 3, SMALL, SMALL)
)
TINY = job(TINY_LAYERS)
