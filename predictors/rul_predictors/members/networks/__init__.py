"""The networks. Each maps windows (batch, points, sensors) and context (batch, context) to the target (batch,).

Model files store weights under the layers' attribute names, so renaming a layer needs a migration.
"""
