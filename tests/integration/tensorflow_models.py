"""Writes y = relu(x @ w) in each of TensorFlow's formats, with the w of `w.npy`."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

net = tf.Module()
net.w = tf.Variable(np.load("w.npy"))
net.run = tf.function(lambda x: tf.nn.relu(x @ net.w))
run = net.run.get_concrete_function(tf.TensorSpec([None, 16], tf.float32, "x"))
tf.saved_model.save(net, "saved", signatures=run)
frozen = convert_variables_to_constants_v2(run)
tf.io.write_graph(frozen.graph, ".", "frozen.pb", as_text=False)
lite = tf.lite.TFLiteConverter.from_saved_model("saved").convert()
tf.io.write_file("net.tflite", lite)
