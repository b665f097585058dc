"""WEbly-Labeled Learning (Liang, Jiang, Meng and Hauptmann, 2016). docs/methods/well.md numbers its equations."""
