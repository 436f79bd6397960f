"""Keeps batch norms in training mode, which torch's exporter turns into inference mode."""

from typing import Any

_MARK = "quiltsim.training"


def translations() -> dict[Any, Any]:
    """For the exporter's `custom_translation_table`."""
    import torch
    from onnxscript import opset18 as op

    # The exporter chooses a translation by the names, types and defaults of its parameters.
    def batch_norm(
        input: Any,
        weight: Any = None,
        bias: Any = None,
        running_mean: Any = None,
        running_var: Any = None,
        training: bool = True,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Any:
        def filled(value: float) -> Any:
            scalar = op.CastLike(op.Constant(value_float=value), running_mean)
            return op.Expand(scalar, op.Shape(running_mean))

        output, mean, variance = op.BatchNormalization(
            input,
            filled(1.0) if weight is None else weight,
            filled(0.0) if bias is None else bias,
            running_mean,
            running_var,
            epsilon=eps,
            momentum=1 - momentum,
            training_mode=1,
        )
        output.producer().meta[_MARK] = training
        # The second and third results serve only torch's own backward pass.
        return output, op.Identity(mean), op.Identity(variance), mean, variance

    return {torch.ops.aten._native_batch_norm_legit_functional.default: batch_norm}


def restore_training_mode(graph: Any) -> None:
    """The exporter drops the mode again, since no node reads the new running statistics."""
    from onnxscript import ir

    for old in [node for node in graph if node.meta.get(_MARK)]:
        attributes = {**old.attributes, "training_mode": 1}
        new = ir.node(old.op_type, old.inputs, attributes, num_outputs=3, name=old.name)
        new.outputs[1].name = f"{old.name}.mean"
        new.outputs[2].name = f"{old.name}.variance"
        new.metadata_props.update(old.metadata_props)
        ir.convenience.replace_nodes_and_values(
            graph, old, [old], [new], old.outputs[:1], new.outputs[:1]
        )
