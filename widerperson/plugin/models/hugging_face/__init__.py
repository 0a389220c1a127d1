"""The object detectors of Hugging Face's transformers, which is imported only when one is built."""

from widerperson.plugin.models.hugging_face import detector
