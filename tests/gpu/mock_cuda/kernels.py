"""NVRTC and modules. A "cubin" is a shared library for the host."""

import ctypes
import os
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

# What the two PTX instructions mean. Without __CUDA_ARCH__ the source uses no other.
INSTRUCTIONS = {
    r'asm\("cvt\.f32\.f16 .*?\)\);': "a = __builtin_bit_cast(_Float16, bits);",
    r'asm\("cvt\.rn\.f16\.f32 .*?\)\);': "bits = __builtin_bit_cast(ushort, (_Float16)a);",
}
FLAGS = ["-std=c++17", "-w", "-shared", "-fPIC", "-fno-builtin", "-fno-strict-aliasing", "-fno-exceptions", "-pipe"]
# A misaligned wide load, an index past an array or an int that overflows ends the process.
CHECKS = ["-fsanitize=alignment,bounds,signed-integer-overflow", "-fsanitize-undefined-trap-on-error"]
FUNCTIONS = {}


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

        function = SimpleNamespace(library=self.library, ptr=len(FUNCTIONS) + 1)
        FUNCTIONS[function.ptr] = function
        return function


class DriverLibrary:
    def __init__(self, cuda, version):
        self.cuda, self.version, self.early_launches = cuda, version, 0

    def cuDriverGetVersion(self, version):
        version[0] = self.version

    def cuLaunchKernelEx(self, pointer, function, addresses, extra):
        configuration, library = pointer[0], FUNCTIONS[function.value].library
        groups, *rest = configuration.grid
        assert 0 < groups < 2**31 and [*rest, *configuration.block] == [1, 1, 256, 1, 1]
        assert len(addresses) == len(library.signature())
        slots = b"".join(ctypes.string_at(address, 8) for address in addresses)
        self.early_launches += configuration.attribute_count
        self.cuda.streams[configuration.stream].enqueue(lambda: library.launch(groups, slots))
        return 0
