"""Reading and writing files safely, telling their kinds apart, and decoding images."""
