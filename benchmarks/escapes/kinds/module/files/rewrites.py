"""What the engine does to a model before it compiles it."""


def rewrite(model):
    for node in model.graph.node:
        node.doc_string = ""
    return model
