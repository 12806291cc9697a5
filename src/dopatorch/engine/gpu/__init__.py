"""The fused engine's second target. It lays the statements of `engine.fused` out over a GPU's threads.

layout → teams → schedule → emit → kernel → ptx → driver → runner → card
"""
