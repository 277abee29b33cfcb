// For check_bioformats.py: each file's format, pixel size and channels, then each level's sizes and checksum.

import java.util.ArrayList;
import java.util.zip.CRC32;
import loci.common.DebugTools;
import loci.formats.ImageReader;
import loci.formats.MetadataTools;
import ome.units.UNITS;
import ome.units.quantity.Length;

public class ReadWithBioFormats {
    static String micrometres(Length size) {
        return size == null ? "none" : size.value(UNITS.MICROMETER).toString();
    }

    public static void main(String[] paths) throws Exception {
        DebugTools.setRootLevel("ERROR");
        for (String path : paths) {
            try (var reader = new ImageReader()) {
                var metadata = MetadataTools.createOMEXMLMetadata();
                reader.setMetadataStore(metadata);
                reader.setFlattenedResolutions(false);
                reader.setId(path);
                var names = new ArrayList<String>();
                for (int k = 0; k < metadata.getChannelCount(0); k++) names.add(metadata.getChannelName(0, k));
                System.out.println("FILE\n" + reader.getFormat());
                System.out.println(micrometres(metadata.getPixelsPhysicalSizeY(0)) + " "
                        + micrometres(metadata.getPixelsPhysicalSizeX(0)));
                System.out.println(String.join("|", names));
                for (int level = 0; level < reader.getResolutionCount(); level++) {
                    reader.setResolution(level);
                    var checksum = new CRC32();
                    for (int plane = 0; plane < reader.getImageCount(); plane++) {
                        checksum.update(reader.openBytes(plane));
                    }
                    System.out.printf("%d %d %d %d %d %d%n", reader.getSizeC(), reader.getSizeZ(),
                            reader.getSizeT(), reader.getSizeY(), reader.getSizeX(), checksum.getValue());
                }
            }
        }
    }
}
