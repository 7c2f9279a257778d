"""NVRTC and modules. A "cubin" is a shared library for the host."""

import ctypes
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

# What the two PTX instructions mean. Without __CUDA_ARCH__ the source uses no other.
INSTRUCTIONS = {
    r'asm\("cvt\.f32\.f16 .*?\)\);': "a = __builtin_bit_cast(_Float16, bits);",
    r'asm\("cvt\.rn\.f16\.f32 .*?\)\);': "bits = __builtin_bit_cast(ushort, (_Float16)a);",
}
FLAGS = ["-std=c++17", "-w", "-shared", "-fPIC", "-fno-builtin", "-fno-strict-aliasing", "-fno-exceptions", "-pipe"]
# A misaligned wide load, an index past an array or an int that overflows ends the process.
CHECKS = ["-fsanitize=alignment,bounds,signed-integer-overflow", "-fsanitize-undefined-trap-on-error"]


class Nvrtc:
    class NVRTCError(RuntimeError):
        pass

    def __init__(self):
        self.compiled = []

    def getVersion(self):
        return 12, 9

    def getSupportedArchs(self):
        return 75, 80, 86, 89, 90

    def createProgram(self, source, name, headers, include_names):
        return {"source": source, "name": name.removesuffix(".cu")}

    def compileProgram(self, program, options):
        source, name = program["source"], program["name"]
        self.compiled.append((name, *options))
        for instruction, meaning in INSTRUCTIONS.items():
            source = re.sub(instruction, meaning, source)
        has_barriers = bool(re.search("BARRIER|SHARED|STORE_BAND_SUMS", source[source.rindex("\nKERNEL ") :]))
        text = f"{Path(__file__).with_name('host.h').read_text()}{source}\nEXPORT({name}, {int(has_barriers)})"
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "kernel.so")
            command = ["c++", *FLAGS, *CHECKS, "-nostdlib", "-xc++", "-", "-o", library, "-lm", "-lc", "-lgcc"]
            result = subprocess.run(command, input=text, capture_output=True, text=True, env=os.environ | {"LANG": "C"})
            program["log"] = result.stderr
            if result.returncode:
                raise self.NVRTCError("NVRTC_ERROR_COMPILATION")
            program["image"] = library.read_bytes()

    def getCUBIN(self, program):
        return program["image"]

    getPTX = getCUBIN

    def getProgramLog(self, program):
        return program["log"]

    def destroyProgram(self, program):
        program.clear()


class Module:
    def load(self, cubin):
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(cubin)
            file.flush()
            self.library = ctypes.CDLL(file.name)
        self.library.signature.restype = ctypes.c_char_p

    def get_function(self, name):
        assert hasattr(self.library, name)
        return Function(self.library)


class Function:
    def __init__(self, library):
        self.library = library

    def __call__(self, grid, block, args, stream):
        (groups,), library = grid, self.library
        assert 0 < groups < 2**31 and block == (256,) and all(isinstance(one, np.generic) for one in args)
        assert "".join(one.dtype.char for one in args) == library.signature().decode()
        slots = b"".join(one.tobytes().ljust(8) for one in args)
        stream.enqueue(lambda: library.launch(groups, slots))
