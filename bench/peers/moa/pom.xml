<!-- MOA. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dsm</groupId>
  <artifactId>moa-peer</artifactId>
  <version>1</version>
  <properties>
    <peer.version>2024.07.0</peer.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>nz.ac.waikato.cms.moa</groupId>
      <artifactId>moa</artifactId>
      <version>${peer.version}</version>
    </dependency>
  </dependencies>
</project>
