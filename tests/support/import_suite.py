"""The import suite's environments, and for each package a program that uses its native code.

The program runs an op. Where that takes a GPU or data, it only makes the package load its ops.
"""

from pathlib import Path

TF = "import tensorflow as tf; "
TORCH = "import torch; "
PROGRAMS = {
    "tensorflow": TF + "tf.matmul([[1.]], [[2.]])",
    "torch": TORCH + "torch.ones(2) @ torch.ones(2)",
    "tensorflow-text": "import tensorflow_text as t; t.WhitespaceTokenizer().tokenize(['a b'])",
    "tensorflow-io": TF + "import tensorflow_io as io; "
    "io.audio.encode_wav(tf.zeros([9, 1], tf.int16), 8000)",
    "tensorflow-io-gcs-filesystem": "import os; os.environ['TF_USE_MODULAR_FILESYSTEM'] = '1'; "
    + TF
    + "import tensorflow_io_gcs_filesystem as g; g.plugin_gs",
    "tensorflow-addons": TF + "import tensorflow_addons as a; "
    "a.image.euclidean_dist_transform(tf.ones([4, 4, 1], tf.uint8))",
    "tensorflow-decision-forests": TF + "import tensorflow_decision_forests as df; "
    "df.keras.RandomForestModel(num_trees=1).fit(tf.ones([8, 1]), tf.constant([0, 1] * 4))",
    "tensorflow-compression": "import tensorflow_compression as c; "
    "c.pmf_to_quantized_cdf([.5, .5], 8)",
    "tensorflow-quantum": "import cirq, tensorflow_quantum as q; "
    "q.layers.State()(cirq.Circuit(cirq.X(cirq.GridQubit(0, 0))))",
    "tensorflow-recommenders-addons": TF + "import tensorflow_recommenders_addons as r; "
    "r.dynamic_embedding.get_variable('v', dim=2).lookup(tf.constant([1], tf.int64))",
    "sagemaker-tensorflow": "import os, sagemaker_tensorflow as s; "
    "open('inputdataconfig.json', 'w').write('{\"c\": {\"TrainingInputMode\": \"Pipe\"}}'); "
    "open('c_0', 'w').write('a\\n'); list(s.PipeModeDataset('c', record_format='TextLine', "
    "pipe_dir='.', state_dir='.', config_dir='.'))",
    "dm-reverb": "import reverb; s = reverb.Server([reverb.Table.queue('q', 9)]); "
    "c = s.localhost_client(); c.insert([1], {'q': 1.}); next(c.sample('q'))",
    "scann": TF + "import numpy, scann; x = numpy.eye(8, dtype='f'); "
    "scann.scann_ops.builder(x, 1, 'dot_product').score_brute_force().build().search(x[0])",
    "struct2tensor": TF + "from struct2tensor.ops import struct2tensor_ops as o; "
    "o.run_length_before(tf.constant([0, 0, 1], tf.int64))",
    "deepmd-kit": "from deepmd.tf.env import op_module as m; m.add_flt_nvnmd([[1.]], [[2.]])",
    "torchvision": TORCH + "import torchvision as v; "
    "v.ops.nms(torch.tensor([[0., 0, 1, 1]]), torch.ones(1), .5)",
    "torchaudio": TORCH + "import torchaudio.functional as f; "
    "f.forced_align(torch.rand(1, 4, 3).log_softmax(-1), torch.tensor([[1]]))",
    "torchtext": "from torchtext.vocab import vocab; vocab({'a': 1})(['a'])",
    "torchcodec": "import torchcodec",
    "torchao": TORCH + "import torchao.quantization as q; "
    "config = getattr(q, 'Int8WeightOnlyConfig', None) or q.int8_weight_only; "
    "m = torch.nn.Linear(4, 4); q.quantize_(m, config()); m(torch.ones(1, 4)); "
    "assert torch.ops.loaded_libraries or not torch.version.cuda",
    "xformers": TORCH + "import xformers._cpp_lib as c; assert not c._cpp_library_load_exception",
    "fbgemm-gpu-cpu": TORCH + "import fbgemm_gpu; "
    "torch.ops.fbgemm.asynchronous_complete_cumsum(torch.tensor([1, 2]))",
    "lingvo": "from lingvo.core import ops; ops.ascii_to_token_id(['a'], maxlen=4)",
    "tensorflow-compression-ops": "import tensorflow_compression_ops as c; "
    "c.pmf_to_quantized_cdf([.5, .5], 8)",
    "tensorflow-nufft": TF + "import tensorflow_nufft as n; "
    "n.nufft(tf.ones([8], tf.complex64), tf.zeros([2, 1]))",
    "tf-shell": "import tf_shell as s; s.create_context64(10, [8556589057, 8388812801], 40961)",
    "waymo-open-dataset-tf-2-12-0": "from waymo_open_dataset.metrics.ops "
    "import py_metrics_ops as o; assert o.detection_metrics",
    "ydf-tf": "import ydf_tf",
    "zentf": TF + "tf.matmul([[1.]], [[2.]])",
    "intel-extension-for-tensorflow": TF + "import intel_extension_for_tensorflow; "
    "tf.function(tf.matmul)([[1.]], [[2.]])",
    "torchrl": "import torchrl._torchrl as c; c.SumSegmentTreeFp32(4)",
    "fairseq2n": "import fairseq2n.bindings",
    "metatensor-torch": TORCH + "import metatensor.torch as m; m.Labels.single()",
    "sphericart-torch": TORCH + "import sphericart.torch as s; "
    "s.SphericalHarmonics(2)(torch.ones(1, 3))",
    "vesin-torch": TORCH + "from vesin.torch import NeighborList as N; "
    "N(1., True).compute(torch.zeros(2, 3).double(), torch.eye(3).double(), True, 'ij')",
    "torch-harmonics": TORCH + "import torch_harmonics as h; "
    "h.DiscreteContinuousConvS2(1, 1, (8, 16), (8, 16), (3,))(torch.ones(1, 1, 8, 16))",
    "tvdcn": TORCH + "import tvdcn; "
    "tvdcn.ops.deform_conv1d(torch.ones(1, 1, 4), torch.ones(1, 1, 1))",
    "dgl": "import dgl; dgl.graph(([0], [1])).in_degrees()",
}


def environments():
    """Each one's Python, its requirements with the package first, and why files cannot judge it."""
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        line, _, beyond_files = line.partition("#")
        line, _, others = line.partition(" with ")
        line, _, frameworks = line.partition(" on ")
        for framework in (frameworks.split() or [""]) if line else ():
            python, package = line.split()
            yield python, [package, *framework.split(), *others.split()], beyond_files.strip()
