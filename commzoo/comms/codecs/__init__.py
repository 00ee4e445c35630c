"""Set autoencoders behind one interface. A new codec is one file and one line in `CODECS`."""

import pkgutil

from commzoo.comms.codecs.base import Codec, CodecSettings
from commzoo.errors import unknown

__all__ = ["CODECS", "Codec", "CodecSettings", "codec_class"]

CODECS = {
    "pisa": "commzoo.comms.codecs.pisa:Pisa",
    "pca": "commzoo.comms.codecs.pca:SetPca",
    "sort-pad": "commzoo.comms.codecs.sort_pad:SortPad",
    "pisa-mlp": "commzoo.comms.codecs.pisa_mlp:MlpPisa",
    "pisa-unranked": "commzoo.comms.codecs.pisa_mlp:UnrankedPisa",
    "pisa-hungarian": "commzoo.comms.codecs.pisa_mlp:HungarianPisa",
    "pisa-deepsets": "commzoo.comms.codecs.pisa_mlp:DeepSetsPisa",
    "gru": "commzoo.comms.codecs.gru:Gru",
    "dspn": "commzoo.comms.codecs.dspn:Dspn",
    "tspn": "commzoo.comms.codecs.tspn:Tspn",
}


def codec_class(name: str) -> type[Codec]:
    if name not in CODECS:
        raise unknown("codec", name, CODECS)
    return pkgutil.resolve_name(CODECS[name])
