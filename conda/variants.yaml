# The newest Python comes before its builds of our dependencies do. Any from 3.11 on may be listed.
python: ["3.13"]
