"""What the fork server imports. Modules last for ever, so the collector would only waste time on them."""

import gc
import importlib

gc.disable()
try:
    importlib.import_module("sealstream.processor.process")
    importlib.import_module("sealstream.processor.child")
finally:
    gc.freeze()
    gc.enable()
