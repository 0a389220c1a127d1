"""The file formats. Each module registers its own."""

from widerperson.data.formats import aodraw, caltech, citypersons, coco, crowdhuman, widerperson
